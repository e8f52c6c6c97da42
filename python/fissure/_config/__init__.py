"""From a config file, or the arguments of `fissure.run`, to a `Job`."""

from fissure._config.load import job_from_arguments, load_config, load_job

__all__ = ["job_from_arguments", "load_config", "load_job"]
