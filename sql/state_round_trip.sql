-- Whatever to_jsonb gives for a row can be put back, unchanged, and verified.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_round_trip;
SET search_path = state_round_trip, idempotency;

SET client_min_messages = warning;
CREATE EXTENSION citext;
CREATE EXTENSION cube;
CREATE EXTENSION earthdistance;
CREATE EXTENSION hstore;
CREATE EXTENSION intarray;
CREATE EXTENSION isn;
CREATE EXTENSION lo;
CREATE EXTENSION ltree;
CREATE EXTENSION seg;
CREATE TYPE mood AS ENUM ('', 'null', 'glad');
SET datestyle = ISO;
SET timezone = 'Europe/Amsterdam';

CREATE TABLE samples (type regtype, literals text[]);
INSERT INTO samples SELECT unnest(types)::regtype, literals FROM (VALUES
    ('{bool}'::text[], '{t,f}'::text[]),
    ('{int2,int4,int8,oid,xid,xid8,cid,lo}', '{0,32767}'),
    ('{int8}', '{-9223372036854775808}'),
    ('{float4,float8}', '{-0,0.1,1e-40,3.4e38,NaN,-NaN,Infinity,-Infinity}'),
    ('{float8}', '{5e-324,1.7976931348623157e308,0.30000000000000004}'),
    ('{numeric}', '{1.500,0.000,1e1000,1e-1000,NaN,-Infinity}'),
    ('{money}', '{-92233720368547758.08,1200.5}'),
    ('{text,varchar,bpchar,name,citext,refcursor}', ARRAY['', 'null', 'a  ', '"\{,}', E'é\n😀', '[1]']),
    (ARRAY['"char"'], '{"",a,\\351}'),
    ('{bytea}', ARRAY['', '\x00ff5c']),
    ('{date,timestamp,timestamptz}', '{2026-07-01,infinity,-infinity,"0044-03-15 BC",1890-01-01,200000-01-01}'),
    ('{timestamp,timestamptz}', '{"2026-10-25 02:30:00.000001+02"}'),
    ('{time,timetz}', '{24:00,00:00:00.000001,10:00-03:30:15}'),
    ('{interval}', '{0,"24 hours","-1 mon 2 days -00:00:00.5"}'),
    ('{bit,varbit}', '{1}'),
    ('{varbit}', '{"",0010}'),
    ('{uuid}', '{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}'),
    ('{inet,cidr}', '{10.0.0.0/8,::1}'),
    ('{macaddr,macaddr8}', '{08:00:2b:01:02:03}'),
    ('{json,jsonb}', ARRAY['null', '"null"', '"\ud83d\ude00"', '1.0', '1e2', '[]', '[[1],null,[2,3]]', '{"b":  1, "a": {}, "b": 2}']),
    ('{jsonpath}', ARRAY['strict $.a ? (@ like_regex "\\d" && @ > 1.0)']),
    ('{xml}', ARRAY['', '<a b="1"/>text', '<?xml version="1.0"?><a/>']),
    ('{tsvector}', ARRAY['', 'a:1A,2 ''b c''']),
    ('{tsquery}', ARRAY['a:* & (b & !c) <-> d']),
    ('{point}', '{"(-0,NaN)","(0.1,1e300)"}'),
    ('{line}', '{"{1,-1,0.1}"}'),
    ('{lseg,box,path,polygon}', '{"((2,0.1),(1,3))"}'),
    ('{circle}', '{"<(1,2),0.1>"}'),
    ('{int4range,int8range,numrange}', '{empty,"(,)","[1,5]"}'),
    ('{daterange,tsrange,tstzrange}', '{"[2026-01-01,infinity]"}'),
    ('{int4multirange,int8multirange,nummultirange}', '{"{}","{[1,2],[5,)}"}'),
    ('{datemultirange,tsmultirange,tstzmultirange}', '{"{[2026-01-01,)}"}'),
    ('{int2vector,oidvector}', '{"","1 2 3"}'),
    ('{tid}', '{"(1,2)"}'),
    ('{pg_lsn}', '{1/AB}'),
    ('{pg_snapshot,txid_snapshot}', '{"10:20:12,15"}'),
    ('{aclitem}', ARRAY['=r*w/pg_monitor']),
    ('{regclass,regcollation,regconfig,regdictionary,regnamespace,regproc,regprocedure,regrole,regtype}', '{-,4000000000}'),
    ('{regoper,regoperator}', '{0,4000000000}'),
    ('{regclass,regtype}', '{samples}'),
    ('{regproc}', '{now}'),
    ('{regprocedure}', '{abs(int)}'),
    ('{regoperator}', '{"+(int,int)"}'),
    ('{mood}', '{"","null",glad}'),
    ('{hstore}', ARRAY['', 'a=>1, "b\"\\"=>NULL, c=>"NULL", d=>"{\"e\": true}"']),
    ('{cube}', '{"(1,0.1),(3,4)","()"}'),
    ('{earth}', '{"(6378168,0,0)"}'),
    ('{seg}', '{"1.50 .. 2","~3","5(+-)0.3","<1 .. >2"}'),
    ('{query_int}', '{"1 & (2 & !3)"}'),
    ('{ltree}', '{"",a.b}'),
    ('{lquery}', '{"*{1,2}.a@|b*"}'),
    ('{ltxtquery}', '{"a & (b & !c*)"}'),
    ('{ean13,isbn,isbn13}', '{978-0-393-04002-9,978-0-393-04002-9!}'),
    ('{ismn,ismn13}', '{M-47678-687-4}'),
    ('{issn,issn13}', '{1436-4522}'),
    ('{upc}', '{220356483481}')) AS lists (types, literals);

-- Every type that a column can have is above, but for the server's own, which take no input.
SELECT string_agg(typname, ' ' ORDER BY typname) FROM pg_type
WHERE typnamespace IN ('pg_catalog'::regnamespace, 'state_round_trip'::regnamespace) AND typtype IN ('b', 'd', 'e', 'r', 'm')
  AND oid NOT IN (SELECT typarray FROM pg_type) AND oid NOT IN (SELECT type FROM samples);

-- Stores each value alone, in a domain, in a composite and in arrays.  Says what goes wrong when
-- the rows are put back, put back beside a change, copied, and loaded as text.
CREATE FUNCTION fault(type regtype, literals text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    count int := cardinality(literals) + 1;
    rows jsonb;
BEGIN
    EXECUTE format('CREATE DOMAIN dom AS %1$s; CREATE DOMAIN list AS dom[]; CREATE TYPE pair AS (one %1$s, more list);
        CREATE TABLE t (id serial PRIMARY KEY, n int, v %1$s, in_domain dom, in_list list, in_pair pair, in_pairs pair[],
                        in_lists list[], in_grid %1$s[]);
        INSERT INTO t (v) VALUES (NULL), %2$s',
        format_type(type, -1), (SELECT string_agg(format('(%L)', l), ', ') FROM unnest(literals) l));
    UPDATE t SET in_domain = v, in_list = ARRAY[v::dom, NULL], in_pair = ROW(v, ARRAY[v::dom]),
        in_pairs = ARRAY[ROW(v, NULL)::pair, NULL], in_lists = ARRAY[ARRAY[v::dom]::list],
        in_grid = array_fill(v, '{2,1}', '{0,5}');
    CREATE TABLE original AS TABLE t;
    CREATE TABLE copy (LIKE t INCLUDING INDEXES);
    rows := (SELECT jsonb_agg(t) FROM t);

    ASSERT (put('t', rows)).unchanged = count, 'changed';
    PERFORM verify('t', rows);
    ASSERT (put('t', (SELECT jsonb_agg(r || '{"n": 1}') FROM jsonb_array_elements(rows) r))).updated = count, 'not updated';
    UPDATE t SET n = NULL;
    ASSERT (SELECT bool_and(t::text = original::text) FROM t JOIN original USING (id)), 'damaged';
    ASSERT (put('copy', rows)).inserted = count, 'not copied';
    ASSERT (SELECT jsonb_agg(copy ORDER BY id) FROM copy) = (SELECT jsonb_agg(t ORDER BY id) FROM t), 'copied wrongly';
    ASSERT (sync('t', 'TABLE original')).unchanged = count, 'changed by sync';
    PERFORM sync('copy', 'SELECT id::text, CASE WHEN v IS NOT NULL THEN concat(v) END AS v, in_pair::text, in_grid::text FROM t');
    ASSERT (SELECT bool_and((t.v, t.in_pair, t.in_grid)::text = (c.v, c.in_pair, c.in_grid)::text)
            FROM t JOIN copy c USING (id)), 'read wrongly from text';
    RAISE SQLSTATE 'UNDO1';
EXCEPTION
    WHEN SQLSTATE 'UNDO1' THEN RETURN NULL;
    WHEN OTHERS OR assert_failure THEN RETURN SQLERRM;
END $$;
SELECT count(*) FROM samples;
SELECT type, fault FROM samples, fault(type, literals) WHERE fault IS NOT NULL;

-- A value that JSON cannot show is still replaced, and bounds that a literal spells are a change.
CREATE TABLE odd (id int PRIMARY KEY, doc json, docs json[], list int[]);
INSERT INTO odd VALUES (1, '[1e1000000]', ARRAY['"\u0000"'::json], '{1,2}');
SELECT * FROM put('odd', '{"id": 1, "doc": [1], "docs": [2], "list": "[0:1]={1,2}"}');
TABLE odd;

SET client_min_messages = warning;
DROP SCHEMA state_round_trip CASCADE;
