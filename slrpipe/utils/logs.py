"""Loggers whose messages are safe to write to a terminal."""

import logging

JOINERS = "\u200c\u200d"  # zero-width, but part of the spelling in Persian and Indic scripts


def escape_control_characters(text: str) -> str:
    """Escape terminal control codes, and the surrogates that represent a file name's non-UTF-8 bytes."""
    return "".join(
        character if character.isprintable() or character in JOINERS else ascii(character)[1:-1] for character in text
    )


def get_logger(name: str) -> logging.Logger:
    """Return the logger `name`. It escapes its messages, which often contain a file name or a gloss."""
    logger = logging.getLogger(name)
    logger.addFilter(_escape_message)
    return logger


def _escape_message(record: logging.LogRecord) -> bool:
    record.msg, record.args = escape_control_characters(record.getMessage()), ()
    return True
