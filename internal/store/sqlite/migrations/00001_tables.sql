-- +goose Up
-- Times are Unix milliseconds, with 0 for none.
CREATE TABLE jobs (
    id       TEXT NOT NULL PRIMARY KEY,
    version  INTEGER NOT NULL,
    state    TEXT NOT NULL,
    pool     TEXT NOT NULL,
    ended    INTEGER NOT NULL,
    late     INTEGER NOT NULL,
    slots    INTEGER NOT NULL,
    key      TEXT NOT NULL,
    name     TEXT NOT NULL,
    schedule TEXT NOT NULL,
    labels   TEXT NOT NULL,
    search   TEXT NOT NULL,
    progress BLOB NOT NULL,
    fixed    BLOB NOT NULL
);
CREATE UNIQUE INDEX jobs_by_key ON jobs (key) WHERE key <> '';
CREATE INDEX jobs_unfinished ON jobs (id) WHERE ended = 0;

CREATE TABLE records (
    kind        TEXT NOT NULL,
    name        TEXT NOT NULL,
    version     INTEGER NOT NULL,
    written     INTEGER NOT NULL,
    retain_from INTEGER NOT NULL,
    body        BLOB,
    PRIMARY KEY (kind, name)
);
CREATE INDEX records_retained ON records (retain_from) WHERE retain_from <> 0;

CREATE TABLE ledger (
    seq  INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    kind TEXT NOT NULL,
    key  TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL,
    hash TEXT NOT NULL
);

-- These stop a slip of the hand. It is the hash chain that exposes a forger.
-- +goose StatementBegin
CREATE TRIGGER ledger_no_update BEFORE UPDATE ON ledger BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;
-- +goose StatementEnd
-- +goose StatementBegin
CREATE TRIGGER ledger_no_delete BEFORE DELETE ON ledger BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;
-- +goose StatementEnd
