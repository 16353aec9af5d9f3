"""Stages for sound."""
