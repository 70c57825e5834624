"""With this folder on PYTHONPATH, every worker process thresholds its scans in place of loading the models."""

import sys

if "--multiprocessing-fork" in sys.orig_argv or "distributed.cli.dask_worker" in sys.orig_argv:
    from cohort.batch_helpers import thresholded
    from segbanana.session.session import Session

    Session.run = thresholded
