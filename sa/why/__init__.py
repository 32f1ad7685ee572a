"""The findings of `why`. `survey` runs the checks, which are grouped by what they look at."""
