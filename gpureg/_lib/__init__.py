"""Utilities that know nothing of regression."""
