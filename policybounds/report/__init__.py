"""Tables and plots, from tidy frames."""
