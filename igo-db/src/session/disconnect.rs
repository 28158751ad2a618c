//! Has the server stop a statement whose client has gone.
//!
//! By itself a server notices that only when it next uses the socket, which is after the statement.
//! A script has no signal handler that could cancel it, and nothing could after SIGKILL.

/// Has the server look at the client's socket four times a second, until the next `RESET ALL`.
///
/// PostgreSQL 13 lacks the setting, and a server on Windows refuses it. Both are left as they are.
/// It is no start-up parameter, because those servers and PgBouncer would refuse the connection.
pub(crate) const STOP_ON_DISCONNECT: &str = "DO $$ BEGIN \
    SET client_connection_check_interval = '250ms'; \
    EXCEPTION WHEN undefined_object OR invalid_parameter_value THEN NULL; END $$";
