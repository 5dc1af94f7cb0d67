"""What is guaranteed about a choice in a finite sample."""
