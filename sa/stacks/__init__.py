"""Thread dumps: `capture` copies under the pause, `walk` finds frames, `dump` ties it together."""
