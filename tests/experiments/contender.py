"""A contender that a new process can import at once."""


def log_turns(name, log, lap):
    while True:
        with log.open("a") as turns:
            turns.write(name)
        lap()
