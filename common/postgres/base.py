import select
from typing import Any

from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """Drop the pool's dead connections all at once.

        CONN_HEALTH_CHECKS would cost a round trip for each use, and sleep longer after each dead connection that it
        finds. An idle connection has something to read only when the server has gone, and looking costs nothing.
        """
        connection = super().get_new_connection(conn_params)
        idle = select.poll()
        idle.register(connection, select.POLLIN)
        if not self.pool or not idle.poll(0):
            return connection
        self.pool.putconn(connection)
        self.pool.check()
        return super().get_new_connection(conn_params)
