"""A failure whose cause the user can mend, and how a command ends on one."""

import sys
from collections.abc import Callable
from typing import NoReturn


class PeerError(Exception):
    pass


def exit_with(main: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(main())
    except (PeerError, OSError) as error:
        print(f"kerf: error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
