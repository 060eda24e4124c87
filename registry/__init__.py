"""Administered objects, their names, and who may use them."""
