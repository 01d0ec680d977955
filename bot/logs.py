"""Logs go to standard error: for people on a terminal, and as JSON lines anywhere else."""

import logging
import sys

import structlog


def set_up_logs(level: int = logging.INFO) -> None:
    # Tracebacks are plain text, since the richer kinds show local variables, and those can be secrets.
    renderer = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            renderer if sys.stderr.isatty() else structlog.processors.JSONRenderer(ensure_ascii=False),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
