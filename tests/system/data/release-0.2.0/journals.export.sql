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
CREATE TABLE real_values (group_id INTEGER NOT NULL REFERENCES groups,
  key_id INTEGER NOT NULL REFERENCES keys, value NUMERIC);
CREATE TABLE distributions (channel_id INTEGER NOT NULL REFERENCES channels,
  key_id INTEGER NOT NULL REFERENCES keys, min NUMERIC, max NUMERIC,
  p50 NUMERIC, p90 NUMERIC, p99 NUMERIC, is_estimate INTEGER NOT NULL);
CREATE TABLE expired (channel_id INTEGER NOT NULL REFERENCES channels,
  metric TEXT NOT NULL, kind TEXT NOT NULL, series INTEGER NOT NULL,
  value NUMERIC, count INTEGER, has_overflow INTEGER NOT NULL);
CREATE VIEW vmap AS SELECT channels.name AS channel_name, channels.type AS channel_type,
  groups.type AS group_type, owner_id, owner_name, value_type, part_id,
  keys.name AS key, value, has_overflow
  FROM entries JOIN groups ON groups.id = group_id
  JOIN channels ON channels.id = channel_id JOIN keys ON keys.id = key_id;
INSERT INTO keys VALUES
(1,'app:arrays'),
(2,'app:event_with_a_long_name'),
(3,'app:item'),
(4,'app:lazy'),
(5,'app:ping'),
(6,'app:sample'),
(7,'by{hand="yes"}'),
(8,'changed[..2]'),
(9,'changed[3..4]'),
(10,'changed[5..8]'),
(11,'changed[9..]'),
(12,'changed[count]'),
(13,'changed[sum]'),
(14,'cleared{colour="green"}'),
(15,'cleared{colour="red"}'),
(16,'crowd{n="0"}'),
(17,'crowd{n="1"}'),
(18,'crowd{n="2"}'),
(19,'crowd{overflow="true"}'),
(20,'down{colour="blue"}'),
(21,'down{colour="green"}'),
(22,'down{colour="red"}'),
(23,'exits'),
(24,'fake[3..4]'),
(25,'faults'),
(26,'jobs{route="/"}[33..64]'),
(27,'jobs{route="/"}[4097..8192]'),
(28,'jobs{route="/"}[65..128]'),
(29,'jobs{route="/"}[count]'),
(30,'jobs{route="/"}[sum]'),
(31,'kinds_bounded{overflow="true"}'),
(32,'kinds_bounded{u="2"}'),
(33,'kinds_last'),
(34,'kinds_least'),
(35,'kinds_level{text="a"}'),
(36,'kinds_level{text="b"}'),
(37,'kinds_most'),
(38,'kinds_shares[..0.25]'),
(39,'kinds_shares[1.5..]'),
(40,'kinds_shares[count]'),
(41,'kinds_shares[sum]'),
(42,'kinds_tenants{tenant="acme",u="EACCES"}'),
(43,'kinds_tenants{tenant="acme",u="ENOENT"}'),
(44,'kinds_waits{text="a"}[..-1]'),
(45,'kinds_waits{text="a"}[1]'),
(46,'kinds_waits{text="a"}[count]'),
(47,'kinds_waits{text="a"}[sum]'),
(48,'kinds_waits{text="b"}[3..4]'),
(49,'kinds_waits{text="b"}[count]'),
(50,'kinds_waits{text="b"}[sum]'),
(51,'kinds_weight'),
(52,'level'),
(53,'mistyped'),
(54,CAST(X'6f64647b22ff7b636f6c6f75723d22626c7565227d' AS TEXT)),
(55,CAST(X'6f64647b22ff7b636f6c6f75723d22677265656e227d' AS TEXT)),
(56,CAST(X'6f64647b22ff7b636f6c6f75723d22726564227d' AS TEXT)),
(57,'offsets[5..8]'),
(58,'offsets[65..128]'),
(59,'offsets[count]'),
(60,'offsets[sum]'),
(61,'orphan[..3]'),
(62,'orphan[4..1000]'),
(63,'orphan[count]'),
(64,'orphan[sum]'),
(65,'pairs{colour="blue",procname="workload"}'),
(66,'pairs{colour="green",procname="workload"}'),
(67,CAST(X'70616972737b636f6c6f75723d22726564222c70726f636e616d653d22636166e9227d' AS TEXT)),
(68,'pairs{colour="red",procname="workload"}'),
(69,'seeks{offset="5"}'),
(70,'seeks{offset="70"}'),
(71,'sizes[..-1]'),
(72,'sizes[0]'),
(73,'sizes[257..512]'),
(74,'sizes[5..8]'),
(75,'sizes[count]'),
(76,'sizes[sum]'),
(77,'steps{colour="blue"}[2..4]'),
(78,'steps{colour="blue"}[5..100]'),
(79,'steps{colour="blue"}[count]'),
(80,'steps{colour="blue"}[sum]'),
(81,'steps{colour="green"}[..1]'),
(82,'steps{colour="green"}[2..4]'),
(83,'steps{colour="green"}[5..100]'),
(84,'steps{colour="green"}[count]'),
(85,'steps{colour="green"}[sum]'),
(86,'steps{colour="red"}[..1]'),
(87,'steps{colour="red"}[2..4]'),
(88,'steps{colour="red"}[5..100]'),
(89,'steps{colour="red"}[count]'),
(90,'steps{colour="red"}[sum]'),
(91,'texts{text=""}'),
(92,'texts{text="(null)"}'),
(93,'texts{text="\\x41"}'),
(94,'texts{text="a \"quote\""}'),
(95,'texts{text="a"}'),
(96,'texts{text="b"}'),
(97,'texts{text="back\\slash"}'),
(98,'texts{text="fixed"}'),
(99,'texts{text="plain"}'),
(100,'texts{text="two\nlines"}'),
(101,'texts{text="x\",u=\"1"}'),
(102,'texts{text="}[count]"}'),
(103,CAST(X'74657874737b746578743d22e4b8ade69687227d' AS TEXT)),
(104,CAST(X'74657874737b746578743d22fffe227d' AS TEXT)),
(105,'too much'),
(106,'whence{ustack="seek;syscall"}'),
(107,'wide[..7]'),
(108,'wide[8..]'),
(109,'wide[count]'),
(110,'wide[sum]'),
(111,'wraps');
INSERT INTO channels VALUES
(1,'c','user');
INSERT INTO groups VALUES
(1,1,'shared',NULL,NULL,'signed-int-64');
INSERT INTO entries VALUES
(1,NULL,15,0,0),
(1,NULL,14,0,0),
(1,NULL,2,0,0),
(1,NULL,3,18,0),
(1,NULL,5,4,0),
(1,NULL,4,0,0),
(1,NULL,6,20,0),
(1,NULL,52,890,0),
(1,NULL,98,4,0),
(1,NULL,24,4,0),
(1,NULL,75,20,0),
(1,NULL,76,890,0),
(1,NULL,12,11,0),
(1,NULL,13,45,0),
(1,NULL,63,7,0),
(1,NULL,64,21,0),
(1,NULL,53,0,0),
(1,NULL,23,4,0),
(1,NULL,68,7,0),
(1,NULL,22,-16,0),
(1,NULL,56,8,0),
(1,NULL,89,8,0),
(1,NULL,90,27,0),
(1,NULL,86,3,0),
(1,NULL,61,4,0),
(1,NULL,66,5,0),
(1,NULL,21,-10,0),
(1,NULL,55,5,0),
(1,NULL,84,5,0),
(1,NULL,85,17,0),
(1,NULL,81,2,0),
(1,NULL,65,5,0),
(1,NULL,20,-10,0),
(1,NULL,54,5,0),
(1,NULL,79,5,0),
(1,NULL,80,22,0),
(1,NULL,77,2,0),
(1,NULL,87,2,0),
(1,NULL,82,2,0),
(1,NULL,62,3,0),
(1,NULL,78,3,0),
(1,NULL,88,3,0),
(1,NULL,91,2,0),
(1,NULL,71,3,0),
(1,NULL,72,13,0),
(1,NULL,99,4,0),
(1,NULL,94,1,0),
(1,NULL,97,1,0),
(1,NULL,93,1,0),
(1,NULL,100,1,0),
(1,NULL,104,1,0),
(1,NULL,103,1,0),
(1,NULL,92,1,0),
(1,NULL,101,1,0),
(1,NULL,102,1,0),
(1,NULL,7,-4,0),
(1,NULL,105,-2,1),
(1,NULL,1,0,0),
(1,NULL,95,2,0),
(1,NULL,74,1,0),
(1,NULL,96,2,0),
(1,NULL,8,4,0),
(1,NULL,9,2,0),
(1,NULL,10,4,0),
(1,NULL,83,1,0),
(1,NULL,11,1,0),
(1,NULL,73,3,0),
(1,NULL,67,1,0);
INSERT INTO drops VALUES
(1,'key-too-long',1),
(1,'missing-field',4),
(1,'wrong-field-type',20),
(1,'daemon-gap',1);
INSERT INTO distributions VALUES
(1,75,-9,300,0,296,300,0),
(1,12,0,9,4,8,9,1),
(1,63,0,6,3,6,6,1),
(1,89,0,9,3,9,9,1),
(1,84,1,7,3,7,7,1),
(1,79,2,8,6,8,8,1);
INSERT INTO expired VALUES
(1,'changed','histogram',1,21,7,0);
INSERT INTO channels VALUES
(2,'narrow','user');
INSERT INTO groups VALUES
(2,2,'shared',NULL,NULL,'signed-int-64');
INSERT INTO entries VALUES
(2,NULL,111,0,1),
(2,NULL,109,20,0),
(2,NULL,110,-1073741805,1),
(2,NULL,107,16,0),
(2,NULL,108,4,0);
INSERT INTO drops VALUES
(2,'daemon-gap',1);
INSERT INTO distributions VALUES
(2,109,0,1073741824,4,536870916,1073741824,1);
INSERT INTO channels VALUES
(3,'small','user');
INSERT INTO groups VALUES
(3,3,'shared',NULL,NULL,'signed-int-64');
INSERT INTO entries VALUES
(3,NULL,16,2,0),
(3,NULL,17,1,0),
(3,NULL,18,1,0),
(3,NULL,19,7,0);
INSERT INTO drops VALUES
(3,'map-full',7),
(3,'daemon-gap',1);
INSERT INTO channels VALUES
(4,'kinds','user');
INSERT INTO groups VALUES
(4,4,'shared',NULL,NULL,'signed-int-64');
INSERT INTO entries VALUES
(4,NULL,34,-3,0),
(4,NULL,37,3,0),
(4,NULL,33,-2,0),
(4,NULL,51,5,0),
(4,NULL,40,4,0),
(4,NULL,41,4,0),
(4,NULL,35,5,0),
(4,NULL,36,-6,0),
(4,NULL,46,2,0),
(4,NULL,47,-2,0),
(4,NULL,45,1,0),
(4,NULL,38,2,0),
(4,NULL,32,3,0),
(4,NULL,43,3,0),
(4,NULL,49,2,0),
(4,NULL,50,5,0),
(4,NULL,48,2,0),
(4,NULL,39,2,0),
(4,NULL,44,1,0),
(4,NULL,42,1,0),
(4,NULL,29,3,0),
(4,NULL,30,8062,0),
(4,NULL,27,1,0),
(4,NULL,28,1,0),
(4,NULL,26,1,0),
(4,NULL,31,1,0);
INSERT INTO real_values VALUES
(4,34,-3),
(4,37,2.5),
(4,33,-1.5),
(4,51,5.125),
(4,41,3.625),
(4,47,-1.375);
INSERT INTO drops VALUES
(4,'map-full',1),
(4,'daemon-gap',1),
(4,'negative-amount',1),
(4,'unmatched-end',1);
INSERT INTO distributions VALUES
(4,40,-1.5,2.5,0.25,2.5,2.5,1),
(4,46,-1.5,0.125,-1.5,0.125,0.125,0),
(4,49,2.5,2.5,2.5,2.5,2.5,0),
(4,29,50,7912,101,7912,7912,0);
INSERT INTO channels VALUES
(5,'k','kernel');
INSERT INTO groups VALUES
(5,5,'kernel-global',NULL,NULL,'signed-int-64');
INSERT INTO entries VALUES
(5,0,59,4,0),
(5,1,59,0,0),
(5,0,60,85,0),
(5,1,60,0,0),
(5,0,25,102,0),
(5,1,25,0,0),
(5,0,69,3,0),
(5,1,69,0,0),
(5,0,57,3,0),
(5,1,57,0,0),
(5,0,106,8204,0),
(5,1,106,0,0),
(5,0,70,1,0),
(5,1,70,0,0),
(5,0,58,1,0),
(5,1,58,0,0);
INSERT INTO drops VALUES
(5,'daemon-gap',1);
INSERT INTO key_notes VALUES
(5,106,'partial','events were missed while no daemon kept the counters (daemon-gap)');
INSERT INTO key_times VALUES
(5,25,353710,353710,NULL);
INSERT INTO distributions VALUES
(5,59,5,70,5,70,70,0);
COMMIT;
