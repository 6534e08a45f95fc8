BEGIN TRANSACTION;
CREATE TABLE accounts (
	id VARCHAR(32) NOT NULL, 
	name VARCHAR(32) NOT NULL, 
	role VARCHAR(16) NOT NULL, 
	salt VARCHAR(32) NOT NULL, 
	rounds INTEGER NOT NULL, 
	hash VARCHAR(96) NOT NULL, 
	disabled BOOLEAN NOT NULL, 
	invite VARCHAR(64) NOT NULL, 
	CONSTRAINT pk_accounts PRIMARY KEY (id), 
	CONSTRAINT uq_accounts_invite UNIQUE (invite)
);
INSERT INTO "accounts" VALUES('hana','Hana','admin','fe348e2f6f9d8e776a636745628aaf45',1000,'705749fcb850adfa056cf20b92d921f3169d13755793dec77afd97d1260334b0ee4b51e48c5adb1ba85d8c9e39bb9fa4',0,'bootstrap');
INSERT INTO "accounts" VALUES('ada','ada','member','f3385781f863c6aaf8a439115b265b35',1000,'694ddeac96e1173504aaa59b151f39957d43db540d0b7050cec957121c274a188fedf8e94539a3525e432df9a4cc0c38',0,'c413ad8530fdbe6a3c9681b5426295a47f046b4b67e93e532f40c54d7abaf6a8');
INSERT INTO "accounts" VALUES('ben','ben','member','30c34175cf4586c9efa0ad2633ea263e',1000,'4681451a37f9440347dc48f4ec2fded49899aa21341695e98625d9d9c25bc9f5533f08030fa342baa388a4f8890071f9',0,'dca42c8dd780c9edc62aa3b6403cd9c3374dd03a149a284f1a8925de687c5443');
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('3');
CREATE TABLE audit (
	number INTEGER NOT NULL, 
	id VARCHAR(32) NOT NULL, 
	record TEXT NOT NULL, 
	CONSTRAINT pk_audit PRIMARY KEY (number), 
	CONSTRAINT uq_audit_id UNIQUE (id)
);
INSERT INTO "audit" VALUES(1,'36130c1e643c31949e91e75eafee84e8','{"audit": 1, "at": "2026-12-23T04:26:40+00:00", "op": "accounts.register", "subject": "", "role": "anonymous", "transport": "http", "address": "127.0.0.1", "outcome": "ok"}');
INSERT INTO "audit" VALUES(2,'6c948f9b2b6598e9eb02aba7c76ee29c','{"audit": 1, "at": "2026-12-23T04:26:40+00:00", "op": "accounts.invite", "subject": "hana", "role": "admin", "transport": "http", "address": "127.0.0.1", "outcome": "ok"}');
INSERT INTO "audit" VALUES(3,'d60ab3344f581573e2926313b98360d8','{"audit": 1, "at": "2026-12-23T04:26:40+00:00", "op": "accounts.register", "subject": "", "role": "anonymous", "transport": "http", "address": "127.0.0.1", "outcome": "ok"}');
INSERT INTO "audit" VALUES(4,'86a1cf6f6f89aa5624df6a663fb763f3','{"audit": 1, "at": "2026-12-23T04:26:40+00:00", "op": "teams.create", "subject": "ada", "role": "member", "transport": "http", "address": "127.0.0.1", "outcome": "ok"}');
INSERT INTO "audit" VALUES(5,'c1d9d3dbdabb51f60b47f124463cf54e','{"audit": 1, "at": "2026-12-23T04:26:40+00:00", "op": "teams.invite", "subject": "ada", "role": "member", "transport": "http", "address": "127.0.0.1", "outcome": "ok"}');
INSERT INTO "audit" VALUES(6,'2d2fdb1f9f0f010e5c93aa83a2e4d599','{"audit": 1, "at": "2026-12-23T04:26:40+00:00", "op": "teams.join", "subject": "ada", "role": "member", "transport": "http", "address": "127.0.0.1", "outcome": "ok"}');
INSERT INTO "audit" VALUES(7,'79edc1050d00a1ec994c62639d62a46c','{"audit": 1, "at": "2026-12-23T04:26:40+00:00", "op": "devices.enrol", "subject": "ada", "role": "member", "transport": "http", "address": "127.0.0.1", "outcome": "ok"}');
INSERT INTO "audit" VALUES(8,'5c2b2f0d55576749121b15f36c958f99','{"audit": 1, "at": "2026-12-23T04:26:40+00:00", "op": "teams.invite", "subject": "ada", "role": "member", "transport": "http", "address": "127.0.0.1", "outcome": "ok"}');
INSERT INTO "audit" VALUES(9,'d944c87e2e529637f14947091aee15f7','{"audit": 1, "at": "2026-12-23T04:26:40+00:00", "op": "accounts.register", "subject": "", "role": "anonymous", "transport": "http", "address": "127.0.0.1", "outcome": "ok"}');
INSERT INTO "audit" VALUES(10,'fc6c36ea707c61b0f3cfd71ed67443c9','{"audit": 1, "at": "2026-12-23T04:26:40+00:00", "op": "teams.join", "subject": "ben", "role": "member", "transport": "http", "address": "127.0.0.1", "outcome": "ok"}');
INSERT INTO "audit" VALUES(11,'d66d688f289f3f2eeff96948dc7712f9','{"audit": 1, "at": "2026-12-23T04:26:40+00:00", "op": "devices.enrol", "subject": "ben", "role": "member", "transport": "http", "address": "127.0.0.1", "outcome": "ok"}');
INSERT INTO "audit" VALUES(12,'d24ffdcacdd9e9cd8fd76d91f10d1a27','{"audit": 1, "at": "2026-12-23T04:26:40+00:00", "op": "devices.connect", "subject": "", "role": "anonymous", "transport": "http", "address": "127.0.0.1", "outcome": "ok"}');
INSERT INTO "audit" VALUES(13,'a659917ef94602e0b7bc121ddb75209e','{"audit": 1, "at": "2026-12-23T04:26:40+00:00", "op": "accounts.invite", "subject": "hana", "role": "admin", "transport": "http", "address": "127.0.0.1", "outcome": "ok"}');
INSERT INTO "audit" VALUES(14,'02e74d9b67f53b798878f057c077de2a','{"audit": 1, "at": "2026-12-23T04:26:40+00:00", "op": "devices.connect", "subject": "", "role": "anonymous", "transport": "http", "address": "127.0.0.1", "outcome": "ok"}');
CREATE TABLE device_logins (
	token_id VARCHAR(32) NOT NULL, 
	team VARCHAR(26) NOT NULL, 
	device VARCHAR(26) NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	CONSTRAINT pk_device_logins PRIMARY KEY (token_id), 
	CONSTRAINT fk_device_logins_team FOREIGN KEY(team, device) REFERENCES devices (team, id) ON DELETE CASCADE
);
INSERT INTO "device_logins" VALUES('5a1f2f79f1095e277aab9c9a','diz6lcqszpbc4q6jn7xugf6vea','jon6zkrzkaayodkaw62h3fi5sq',1798086400.0);
INSERT INTO "device_logins" VALUES('542b245cd0b4067a10642cbf','diz6lcqszpbc4q6jn7xugf6vea','r5ibrwjk5uwvsxc3indec7f4bu',1798086400.0);
CREATE TABLE devices (
	team VARCHAR(26) NOT NULL, 
	id VARCHAR(26) NOT NULL, 
	account VARCHAR(32) NOT NULL, 
	public_key BLOB NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	CONSTRAINT pk_devices PRIMARY KEY (team, id), 
	CONSTRAINT fk_devices_team FOREIGN KEY(team, account) REFERENCES members (team, account) ON DELETE CASCADE
);
INSERT INTO "devices" VALUES('diz6lcqszpbc4q6jn7xugf6vea','r5ibrwjk5uwvsxc3indec7f4bu','ada',X'023F7C6FE02C2712356EE36CD1A6AEEA6B6B3E183F8DCC52A161A8DF28785A6B1D0EF97B6B3CC3A7744FD75436A6494257',1800592000.0);
INSERT INTO "devices" VALUES('diz6lcqszpbc4q6jn7xugf6vea','jon6zkrzkaayodkaw62h3fi5sq','ben',X'02324685D9D3E0BEA54E18C0336C58BE1713DAAD86435FFB20F3C102DECF0D45CC3CA83F962897A31FCC805285B589B359',1800592000.0);
CREATE TABLE invites (
	id VARCHAR(64) NOT NULL, 
	made_by VARCHAR(32) NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	CONSTRAINT pk_invites PRIMARY KEY (id), 
	CONSTRAINT fk_invites_made_by FOREIGN KEY(made_by) REFERENCES accounts (id)
);
INSERT INTO "invites" VALUES('c413ad8530fdbe6a3c9681b5426295a47f046b4b67e93e532f40c54d7abaf6a8','hana',1798604800.0);
INSERT INTO "invites" VALUES('04104d321efa83ba337cdabb7b8bc19f3ea71ab519a846ae02bdbe7d19d5c322','hana',1798604800.0);
CREATE TABLE logins (
	token_id VARCHAR(32) NOT NULL, 
	account VARCHAR(32) NOT NULL, 
	salt VARCHAR(32) NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	CONSTRAINT pk_logins PRIMARY KEY (token_id), 
	CONSTRAINT fk_logins_account FOREIGN KEY(account) REFERENCES accounts (id)
);
INSERT INTO "logins" VALUES('5dba7913ea2a30f5728e862c','hana','fe348e2f6f9d8e776a636745628aaf45',1798086400.0);
INSERT INTO "logins" VALUES('a49ea452ec748134a57895b6','ada','f3385781f863c6aaf8a439115b265b35',1798086400.0);
INSERT INTO "logins" VALUES('741ac292bf178fab5a190130','ben','30c34175cf4586c9efa0ad2633ea263e',1798086400.0);
CREATE TABLE members (
	team VARCHAR(26) NOT NULL, 
	account VARCHAR(32) NOT NULL, 
	owner BOOLEAN NOT NULL, 
	CONSTRAINT pk_members PRIMARY KEY (team, account), 
	CONSTRAINT fk_members_team FOREIGN KEY(team) REFERENCES teams (id) ON DELETE CASCADE, 
	CONSTRAINT fk_members_account FOREIGN KEY(account) REFERENCES accounts (id)
);
INSERT INTO "members" VALUES('diz6lcqszpbc4q6jn7xugf6vea','ada',1);
INSERT INTO "members" VALUES('diz6lcqszpbc4q6jn7xugf6vea','ben',0);
CREATE TABLE team_invites (
	id VARCHAR(64) NOT NULL, 
	team VARCHAR(26) NOT NULL, 
	made_by VARCHAR(32) NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	used BOOLEAN NOT NULL, 
	CONSTRAINT pk_team_invites PRIMARY KEY (id), 
	CONSTRAINT fk_team_invites_team FOREIGN KEY(team) REFERENCES teams (id) ON DELETE CASCADE, 
	CONSTRAINT fk_team_invites_made_by FOREIGN KEY(made_by) REFERENCES accounts (id)
);
INSERT INTO "team_invites" VALUES('4cc43060e6c7216cb67a941fadd9dc8ef90f11a8a43a0e914c33466dda811424','diz6lcqszpbc4q6jn7xugf6vea','ada',1798604800.0,0);
INSERT INTO "team_invites" VALUES('dca42c8dd780c9edc62aa3b6403cd9c3374dd03a149a284f1a8925de687c5443','diz6lcqszpbc4q6jn7xugf6vea','ada',1798604800.0,1);
CREATE TABLE teams (
	id VARCHAR(26) NOT NULL, 
	name VARCHAR(32) NOT NULL, 
	public_key BLOB NOT NULL, 
	locked_key BLOB NOT NULL, 
	CONSTRAINT pk_teams PRIMARY KEY (id)
);
INSERT INTO "teams" VALUES('diz6lcqszpbc4q6jn7xugf6vea','acme',X'02F5E4688CC9EC656BCB56F94917B98CC69BC227715225A6654D9A105297A2896078FA8D157F5B94B05E71D1CFFD160AE0',X'010AE83CD9C82410DEBB63CE5B5DF5CF245DBCEC55F1DBCC56D69D76C7863B2928540BF793855252362FF6D8A256EB30FE11F644FA4F44C6FBB52B392CF442E62C44D2813043046F61E5214820');
CREATE TABLE used_challenges (
	id VARCHAR(32) NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	CONSTRAINT pk_used_challenges PRIMARY KEY (id)
);
INSERT INTO "used_challenges" VALUES('cb206787f08e4d81109d94c0',1798000060.0);
INSERT INTO "used_challenges" VALUES('48d6d317c32be086a7f92f3f',1798000060.0);
CREATE INDEX ix_logins_account ON logins (account);
CREATE INDEX ix_logins_expires_at ON logins (expires_at);
CREATE INDEX ix_members_account ON members (account);
CREATE INDEX ix_team_invites_team ON team_invites (team);
CREATE INDEX ix_devices_account ON devices (account, team);
CREATE INDEX ix_device_logins_team ON device_logins (team, device);
CREATE INDEX ix_device_logins_expires_at ON device_logins (expires_at);
CREATE INDEX ix_used_challenges_expires_at ON used_challenges (expires_at);
CREATE TRIGGER audit_no_update BEFORE update ON audit BEGIN SELECT RAISE(ABORT, 'the audit trail is append-only'); END;
CREATE TRIGGER audit_no_delete BEFORE delete ON audit BEGIN SELECT RAISE(ABORT, 'the audit trail is append-only'); END;
COMMIT;
PRAGMA user_version = 0;
