"""Array algorithms that know no statistics."""
