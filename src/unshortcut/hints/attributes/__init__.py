"""Attributes that are not columns: rules that give each row a value, such as `file:aspect`."""
