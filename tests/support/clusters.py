"""A Dask cluster on loopback: a scheduler in this process, and a process for each worker."""

import os
import subprocess
import sys

_WORKER = """
import asyncio, sys
from distributed import Worker

async def main():
    options = dict(nthreads=1, host="127.0.0.1", dashboard=False, dashboard_address="127.0.0.1:0")
    async with Worker(sys.argv[1], memory_limit=0, death_timeout=60, **options) as worker:
        await worker.finished()

asyncio.run(main())
"""
DEADLINE = 180


class Cluster:
    def __init__(self, folder):
        from distributed import LocalCluster

        self._folder = folder
        self._scheduler = LocalCluster(
            n_workers=0,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        )
        self.address = self._scheduler.scheduler_address
        self.workers = []

    def grow_to(self, count):
        """Replaces the workers that have died."""
        from distributed import Client

        self.workers = [worker for worker in self.workers if worker.poll() is None]
        environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
        environment["DASK_TEMPORARY_DIRECTORY"] = str(self._folder)
        while len(self.workers) < count:
            command = [sys.executable, "-c", _WORKER, self.address]
            self.workers.append(subprocess.Popen(command, cwd=self._folder, env=environment))
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=DEADLINE)

    def close(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()
        self._scheduler.close()
