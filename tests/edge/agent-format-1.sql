-- An agent's database in format 1. Every later release must open it whole.
BEGIN TRANSACTION;
CREATE TABLE finished_duties (
    uid TEXT NOT NULL REFERENCES owners ON DELETE CASCADE, id TEXT NOT NULL, PRIMARY KEY (uid, id));
INSERT INTO "finished_duties" VALUES('1','prepare:1');
CREATE TABLE notes (
    uid TEXT NOT NULL REFERENCES owners ON DELETE CASCADE, key TEXT NOT NULL, value TEXT NOT NULL,
    PRIMARY KEY (uid, key));
INSERT INTO "notes" VALUES('1','scanned','{"offset": 20, "samples": 10, "fingerprint": "0123456789abcdef"}');
CREATE TABLE outbox (
    number INTEGER PRIMARY KEY AUTOINCREMENT, uid TEXT NOT NULL REFERENCES owners ON DELETE CASCADE,
    topic TEXT NOT NULL, report TEXT NOT NULL, UNIQUE (uid, topic));
INSERT INTO "outbox" VALUES(1,'1','prepare','{"source":"prepare:1","worker":"","outcome":"completed","reason":"TriggerFired","message":"","models":[],"details":{}}');
CREATE TABLE owners (uid TEXT PRIMARY KEY, owner TEXT NOT NULL);
INSERT INTO "owners" VALUES('1','{"apiVersion":"sedna.io/v1alpha1","kind":"IncrementalLearningJob","namespace":"default","name":"job","uid":"1"}');
CREATE TABLE workers (
    token_hash TEXT PRIMARY KEY, uid TEXT NOT NULL REFERENCES owners ON DELETE CASCADE,
    role TEXT NOT NULL);
INSERT INTO "workers" VALUES('3c469e9d6c5875d37a43f353d4f88e61fcf812c66eee3457465a40b0da4153e0','1','train-1');
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('outbox',1);
COMMIT;
PRAGMA user_version = 1;
