"""A contender that a new process can import at once."""

import time


def sleeper(name, pause, log, lap):
    while True:
        with log.open("a") as turns:
            turns.write(name)
        time.sleep(pause)
        lap()
