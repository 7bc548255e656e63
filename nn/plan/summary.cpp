// A network's summary.
