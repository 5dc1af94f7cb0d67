"""One file a back end: arrays in, checked solutions out."""
