"""Which signals ask a command to stop. Imports nothing slow, so that handlers can be set before anything else."""

import signal


def stop_signals() -> list[signal.Signals]:
    # nohup has asked for SIGHUP to be ignored.
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hang_up]
