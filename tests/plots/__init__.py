"""Tests of the pictures. They read back what was drawn, with the functions of `looking`, and compare no pixels."""
