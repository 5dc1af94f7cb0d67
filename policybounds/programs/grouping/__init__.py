"""Rows with continuous columns, gathered into the groups that an LP sees."""
