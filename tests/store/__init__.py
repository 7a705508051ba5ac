"""Tests of model files. `released/` has files as users have them, which are never written again."""
