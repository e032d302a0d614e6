from . import comparison
from .command import run
from .tasks import TASKS

if __name__ == "__main__":
    run(comparison.compare, comparison.__doc__, list(TASKS))
