-- +goose Up
-- Jobs are written in format 2 from here on, which an earlier bide cannot read. A
-- started one is longer in it, and needs more room to stay on its page.
ALTER TABLE jobs SET (fillfactor = 30);
-- late and at_risk are the times from which a job counts as such.
ALTER TABLE jobs ADD COLUMN at_risk bigint NOT NULL DEFAULT 0;
