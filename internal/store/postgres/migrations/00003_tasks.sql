-- +goose Up
-- A job with a bulky task has only its outline in jobs.fixed.
CREATE TABLE tasks (
    id    text COLLATE "C" PRIMARY KEY,
    whole bytea NOT NULL
);
