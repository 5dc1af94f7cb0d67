"""Variables, expressions, statements and the Model. Knows no data and no solver."""
