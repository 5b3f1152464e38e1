BEGIN;
CREATE TABLE channels (id INTEGER PRIMARY KEY, name TEXT NOT NULL, type TEXT NOT NULL,
  UNIQUE (name, type));
CREATE TABLE groups (id INTEGER PRIMARY KEY,
  channel_id INTEGER NOT NULL REFERENCES channels, type TEXT NOT NULL,
  owner_id INTEGER, owner_name TEXT, value_type TEXT NOT NULL);
CREATE TABLE keys (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
CREATE TABLE entries (group_id INTEGER NOT NULL REFERENCES groups, part_id INTEGER,
  key_id INTEGER NOT NULL REFERENCES keys, value INTEGER, has_overflow INTEGER NOT NULL);
CREATE TABLE drops (channel_id INTEGER NOT NULL REFERENCES channels,
  reason TEXT NOT NULL, count INTEGER NOT NULL);
CREATE TABLE key_notes (channel_id INTEGER NOT NULL REFERENCES channels,
  key_id INTEGER NOT NULL REFERENCES keys, quality TEXT NOT NULL, note TEXT NOT NULL);
CREATE TABLE key_times (channel_id INTEGER NOT NULL REFERENCES channels,
  key_id INTEGER NOT NULL REFERENCES keys, enabled_ns INTEGER NOT NULL,
  running_ns INTEGER NOT NULL, estimate INTEGER);
CREATE VIEW vmap AS SELECT channels.name AS channel_name, channels.type AS channel_type,
  groups.type AS group_type, owner_id, owner_name, value_type, part_id,
  keys.name AS key, value, has_overflow
  FROM entries JOIN groups ON groups.id = group_id
  JOIN channels ON channels.id = channel_id JOIN keys ON keys.id = key_id;
INSERT INTO keys VALUES
(1,'app:event_with_a_long_name'),
(2,'app:item'),
(3,'app:lazy'),
(4,'app:ping'),
(5,'app:sample'),
(6,'by{hand="yes"}'),
(7,'changed[..2]'),
(8,'changed[3..4]'),
(9,'changed[3..5]'),
(10,'changed[5..8]'),
(11,'changed[6..]'),
(12,'changed[9..]'),
(13,'changed[count]'),
(14,'changed[sum]'),
(15,'cleared{colour="green"}'),
(16,'cleared{colour="red"}'),
(17,'crowd{n="0"}'),
(18,'crowd{n="1"}'),
(19,'crowd{n="2"}'),
(20,'down{colour="blue"}'),
(21,'down{colour="green"}'),
(22,'down{colour="red"}'),
(23,'exits'),
(24,'fake[3..4]'),
(25,'faults'),
(26,'level'),
(27,'mistyped'),
(28,CAST(X'6f64647b22ff7b636f6c6f75723d22626c7565227d' AS TEXT)),
(29,CAST(X'6f64647b22ff7b636f6c6f75723d22677265656e227d' AS TEXT)),
(30,CAST(X'6f64647b22ff7b636f6c6f75723d22726564227d' AS TEXT)),
(31,'offsets[5..8]'),
(32,'offsets[65..128]'),
(33,'offsets[count]'),
(34,'offsets[sum]'),
(35,'orphan[..3]'),
(36,'orphan[4..1000]'),
(37,'orphan[count]'),
(38,'orphan[sum]'),
(39,'pairs{colour="blue",procname="workload"}'),
(40,'pairs{colour="green",procname="workload"}'),
(41,CAST(X'70616972737b636f6c6f75723d22726564222c70726f636e616d653d22636166e9227d' AS TEXT)),
(42,'pairs{colour="red",procname="workload"}'),
(43,'seeks{offset="5"}'),
(44,'seeks{offset="70"}'),
(45,'sizes[..-1]'),
(46,'sizes[0]'),
(47,'sizes[257..512]'),
(48,'sizes[count]'),
(49,'sizes[sum]'),
(50,'steps{colour="blue"}[2..4]'),
(51,'steps{colour="blue"}[5..100]'),
(52,'steps{colour="blue"}[count]'),
(53,'steps{colour="blue"}[sum]'),
(54,'steps{colour="green"}[..1]'),
(55,'steps{colour="green"}[2..4]'),
(56,'steps{colour="green"}[5..100]'),
(57,'steps{colour="green"}[count]'),
(58,'steps{colour="green"}[sum]'),
(59,'steps{colour="red"}[..1]'),
(60,'steps{colour="red"}[2..4]'),
(61,'steps{colour="red"}[5..100]'),
(62,'steps{colour="red"}[count]'),
(63,'steps{colour="red"}[sum]'),
(64,'texts{text=""}'),
(65,'texts{text="(null)"}'),
(66,'texts{text="\\x41"}'),
(67,'texts{text="a \"quote\""}'),
(68,'texts{text="back\\slash"}'),
(69,'texts{text="fixed"}'),
(70,'texts{text="plain"}'),
(71,'texts{text="two\nlines"}'),
(72,'texts{text="x\",u=\"1"}'),
(73,'texts{text="}[count]"}'),
(74,CAST(X'74657874737b746578743d22e4b8ade69687227d' AS TEXT)),
(75,CAST(X'74657874737b746578743d22fffe227d' AS TEXT)),
(76,'too much'),
(77,'wide[..7]'),
(78,'wide[8..]'),
(79,'wide[count]'),
(80,'wide[sum]'),
(81,'wraps');
INSERT INTO channels VALUES
(1,'c','user');
INSERT INTO groups VALUES
(1,1,'shared',NULL,NULL,'signed-int-64');
INSERT INTO entries VALUES
(1,NULL,16,0,0),
(1,NULL,15,0,0),
(1,NULL,1,0,0),
(1,NULL,3,0,0),
(1,NULL,2,18,0),
(1,NULL,4,4,0),
(1,NULL,5,16,0),
(1,NULL,26,891,0),
(1,NULL,69,4,0),
(1,NULL,24,4,0),
(1,NULL,27,0,0),
(1,NULL,23,1,0),
(1,NULL,42,7,0),
(1,NULL,22,-16,0),
(1,NULL,30,8,0),
(1,NULL,62,8,0),
(1,NULL,63,27,0),
(1,NULL,59,3,0),
(1,NULL,13,18,0),
(1,NULL,14,66,0),
(1,NULL,7,7,0),
(1,NULL,37,7,0),
(1,NULL,38,21,0),
(1,NULL,35,4,0),
(1,NULL,40,5,0),
(1,NULL,21,-10,0),
(1,NULL,29,5,0),
(1,NULL,57,5,0),
(1,NULL,58,17,0),
(1,NULL,54,2,0),
(1,NULL,39,5,0),
(1,NULL,20,-10,0),
(1,NULL,28,5,0),
(1,NULL,52,5,0),
(1,NULL,53,22,0),
(1,NULL,50,2,0),
(1,NULL,60,2,0),
(1,NULL,9,3,0),
(1,NULL,55,2,0),
(1,NULL,36,3,0),
(1,NULL,51,3,0),
(1,NULL,61,3,0),
(1,NULL,11,1,0),
(1,NULL,64,2,0),
(1,NULL,48,16,0),
(1,NULL,49,891,0),
(1,NULL,45,1,0),
(1,NULL,46,12,0),
(1,NULL,70,4,0),
(1,NULL,67,1,0),
(1,NULL,68,1,0),
(1,NULL,66,1,0),
(1,NULL,71,1,0),
(1,NULL,75,1,0),
(1,NULL,74,1,0),
(1,NULL,65,1,0),
(1,NULL,72,1,0),
(1,NULL,73,1,0),
(1,NULL,6,-4,0),
(1,NULL,76,-2,1),
(1,NULL,8,2,0),
(1,NULL,10,4,0),
(1,NULL,56,1,0),
(1,NULL,12,1,0),
(1,NULL,47,3,0),
(1,NULL,41,1,0);
INSERT INTO drops VALUES
(1,'key-too-long',1),
(1,'missing-field',4),
(1,'wrong-field-type',16),
(1,'daemon-gap',1);
INSERT INTO channels VALUES
(2,'narrow','user');
INSERT INTO groups VALUES
(2,2,'shared',NULL,NULL,'signed-int-64');
INSERT INTO entries VALUES
(2,NULL,81,0,1),
(2,NULL,79,16,0),
(2,NULL,80,-1073741824,1),
(2,NULL,77,13,0),
(2,NULL,78,3,0);
INSERT INTO drops VALUES
(2,'daemon-gap',1);
INSERT INTO channels VALUES
(3,'small','user');
INSERT INTO groups VALUES
(3,3,'shared',NULL,NULL,'signed-int-64');
INSERT INTO entries VALUES
(3,NULL,17,2,0),
(3,NULL,18,1,0),
(3,NULL,19,1,0);
INSERT INTO drops VALUES
(3,'map-full',7),
(3,'daemon-gap',1);
INSERT INTO channels VALUES
(4,'k','kernel');
INSERT INTO groups VALUES
(4,4,'kernel-global',NULL,NULL,'signed-int-64');
INSERT INTO entries VALUES
(4,0,25,102,0),
(4,1,25,0,0),
(4,0,43,3,0),
(4,1,43,0,0),
(4,0,33,4,0),
(4,1,33,0,0),
(4,0,34,85,0),
(4,1,34,0,0),
(4,0,31,3,0),
(4,1,31,0,0),
(4,0,44,1,0),
(4,1,44,0,0),
(4,0,32,1,0),
(4,1,32,0,0);
INSERT INTO drops VALUES
(4,'daemon-gap',1);
INSERT INTO key_times VALUES
(4,25,431007,431007,NULL);
COMMIT;
