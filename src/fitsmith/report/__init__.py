"""Figures and the HTML page, from plain data. Nothing here is imported until one is asked for."""
