-- +goose Up
-- Times are Unix milliseconds, with 0 for none. Keys sort by byte.
CREATE TABLE jobs (
    version  bigint NOT NULL,
    ended    bigint NOT NULL,
    late     bigint NOT NULL,
    slots    bigint NOT NULL,
    id       text COLLATE "C" PRIMARY KEY,
    state    text COLLATE "C" NOT NULL,
    pool     text COLLATE "C" NOT NULL,
    key      text COLLATE "C" NOT NULL,
    name     text COLLATE "C" NOT NULL,
    schedule text COLLATE "C" NOT NULL,
    labels   text COLLATE "C" NOT NULL,
    search   text COLLATE "C" NOT NULL,
    progress bytea NOT NULL,
    fixed    bytea NOT NULL
) WITH (fillfactor = 45); -- room for a start to stay on its page, and so touch no index
CREATE UNIQUE INDEX jobs_by_key ON jobs (key) WHERE key <> '';
CREATE INDEX jobs_unfinished ON jobs (id) WHERE ended = 0;

CREATE TABLE records (
    kind        text COLLATE "C",
    name        text COLLATE "C",
    version     bigint NOT NULL,
    written     bigint NOT NULL,
    retain_from bigint NOT NULL,
    body        bytea,
    PRIMARY KEY (kind, name)
);
CREATE INDEX records_retained ON records (retain_from) WHERE retain_from <> 0;

CREATE TABLE ledger (
    seq  bigint PRIMARY KEY,
    time bigint NOT NULL,
    kind text NOT NULL,
    key  text COLLATE "C" NOT NULL UNIQUE,
    body text NOT NULL,
    hash text NOT NULL
);

-- This stops a slip of the hand. It is the hash chain that exposes a forger.
-- +goose StatementBegin
CREATE FUNCTION ledger_refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'the ledger is append-only';
END $$;
-- +goose StatementEnd
CREATE TRIGGER ledger_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger
    FOR EACH STATEMENT EXECUTE FUNCTION ledger_refuse();
