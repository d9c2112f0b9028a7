"""The program's entry point."""

import gc
from typing import NoReturn


def main() -> NoReturn:
    gc.set_threshold(400_000)  # the imports and a run build many values that last, and few cycles
    from kapplyx import cli

    cli.main()


if __name__ == "__main__":
    main()
