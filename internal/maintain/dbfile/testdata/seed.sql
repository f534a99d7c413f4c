PRAGMA user_version=7; PRAGMA application_id=1234;
CREATE TABLE users(
  id INTEGER PRIMARY KEY AUTOINCREMENT, -- the key; never reused
  name TEXT NOT NULL UNIQUE, photo BLOB, score REAL);
INSERT INTO users(name,photo,score) VALUES('Zoë 🐦',x'00ff10',1.5),('line'||char(13,10)||'two; it''s',NULL,-0.25),('gone',NULL,0);
DELETE FROM users WHERE name='gone';
CREATE TABLE log(note);
INSERT INTO log(rowid,note) VALUES(5,'five'),(900,'nine hundred');
CREATE INDEX by_score ON users(score);
CREATE VIRTUAL TABLE docs USING fts5(body);
INSERT INTO docs VALUES('quick brown fox'),('lazy dog');
CREATE VIRTUAL TABLE boxes USING rtree(id,x0,x1);
INSERT INTO boxes VALUES(1,0,10);
CREATE TRIGGER noted AFTER INSERT ON users BEGIN
  INSERT INTO log VALUES(new.name);
END;
CREATE VIEW names AS SELECT name FROM users;
ANALYZE;
