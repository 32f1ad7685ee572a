"""Who owns the resident memory of the whole process."""
