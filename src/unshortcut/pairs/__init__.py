"""Inputs that must get the same answer: given, or made by edits."""
