"""Files: the HDF5 trace and checkpoint, saved models, and the rest of a run's folder."""
