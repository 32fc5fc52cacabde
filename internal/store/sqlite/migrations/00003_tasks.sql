-- +goose Up
-- A job with a bulky task has only its outline in jobs.fixed.
CREATE TABLE tasks (
    id    TEXT NOT NULL PRIMARY KEY,
    whole BLOB NOT NULL
);
