"""Large-sample limits and p-values, from dual certificates and resamples."""
