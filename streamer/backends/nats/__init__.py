"""A fleet of workers behind a NATS server: the pipeline's end, and what the two ends share."""
