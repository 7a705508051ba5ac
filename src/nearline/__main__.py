"""`python -m nearline`."""

from nearline.cli import main

main()
