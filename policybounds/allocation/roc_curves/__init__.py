"""ROC curves, and human decisions against them."""
