"""``python -m finelocus``."""

from finelocus.cli import main

if __name__ == "__main__":
    main(prog_name="finelocus")
