BEGIN TRANSACTION;
CREATE TABLE t(id integer primary key autoincrement, v);
INSERT INTO "t" VALUES(1,'a
b');
INSERT INTO "t" VALUES(2,'c
d');
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('t',2);
COMMIT;
