"""From a config file, or the arguments of `fissure.run`, to a `Job`."""

from fissure._config.load import job_from_arguments, load_config, load_job
from fissure._config.schema import config_schema

__all__ = ["config_schema", "job_from_arguments", "load_config", "load_job"]
