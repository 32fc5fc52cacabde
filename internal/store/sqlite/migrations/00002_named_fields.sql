-- +goose Up
-- Jobs are written in format 2 from here on, which an earlier bide cannot read.
-- late and at_risk are the times from which a job counts as such.
ALTER TABLE jobs ADD COLUMN at_risk INTEGER NOT NULL DEFAULT 0;
