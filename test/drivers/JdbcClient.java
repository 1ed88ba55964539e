import static java.nio.charset.StandardCharsets.UTF_8;

import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.OffsetDateTime;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.stream.Collectors;
import org.postgresql.PGResultSetMetaData;
import org.postgresql.PGStatement;

/** Prints what JDBC sees, for test/t/drivers.pl to judge. */
public class JdbcClient {
    static final String PAY = "UPDATE wallets SET cents = cents + $1 WHERE id = $2 RETURNING cents";
    static final BigDecimal AMOUNT = new BigDecimal("12345678901234567890.1234567890");
    static final String INSERT =
            "INSERT INTO entries (amount) VALUES (?) RETURNING id, amount, at, idempotency.keyed('keyed', ?)";
    static final String EDIT = "UPDATE entries SET edits = edits + ? WHERE idempotency.keyed('keyed', ?)";
    static final String LEASE =
            "SELECT *, result ->> 'id' AS id FROM idempotency.lease('leases', ?, ?::interval)";
    static final String COMPLETE = "SELECT idempotency.complete('leases', ?, ?::jsonb, ?, ?)";

    static Connection connect() throws SQLException {
        var env = System.getenv();
        return DriverManager.getConnection(
                "jdbc:postgresql://%s:%s/%s?prepareThreshold=0"
                        .formatted(env.get("PGHOST"), env.get("PGPORT"), env.get("PGDATABASE")),
                env.get("PGUSER"), "");
    }

    static ResultSet one(Connection db, String query, Object... params) throws SQLException {
        PreparedStatement statement = db.prepareStatement(query);
        for (int i = 0; i < params.length; i++) {
            statement.setObject(i + 1, params[i]);
        }
        ResultSet row = statement.executeQuery();
        row.next();
        return row;
    }

    static void show(String label, Object... values) {
        System.out.println(
                label + ": " + Arrays.stream(values).map(String::valueOf).collect(Collectors.joining(" ")));
    }

    static void showError(String label, Connection db, String query, Object... params) {
        try {
            one(db, query, params);
            show(label, "no error");
        } catch (SQLException error) {
            show(label, error.getSQLState());
        }
    }

    static void runExecute(Connection db) throws SQLException {
        String query = "SELECT executed, result #>> '{rows,0,cents}'"
                + " FROM idempotency.execute('executes', ?, ?, ?::jsonb)";
        String key = "it's \u00e9";
        for (String label : List.of("execute", "execute again")) {
            ResultSet row = one(db, query, key, PAY, "[100, 7]");
            show(label, row.getBoolean(1), row.getString(2));
        }
        showError("execute with other params", db, query, key, PAY, "[1, 7]");
    }

    static List<Object> entry(ResultSet row) throws SQLException {
        return List.of(row.getLong(1), row.getBigDecimal(2), row.getObject(3, OffsetDateTime.class));
    }

    static void runKeyed(String format, Connection db) throws SQLException {
        PreparedStatement insert = db.prepareStatement(INSERT);
        insert.unwrap(PGStatement.class).setPrepareThreshold(format.equals("text") ? 0 : -1);
        insert.setBigDecimal(1, AMOUNT);
        insert.setString(2, format);
        ResultSet row = insert.executeQuery();
        row.next();
        List<Object> first = entry(row);
        boolean wasNew = row.getBoolean(4);
        row = insert.executeQuery();
        row.next();
        show("keyed in " + format, wasNew, row.getBoolean(4), first.equals(entry(row)), row.getLong(1),
                row.getBigDecimal(2));
        show("format of " + format, row.getMetaData().unwrap(PGResultSetMetaData.class).getFormat(1));
    }

    static void runKeyedUpdate(Connection db) throws SQLException {
        showError("keyed with other params", db, INSERT, BigDecimal.ONE, "text");

        PreparedStatement edit = db.prepareStatement(EDIT);
        edit.setInt(1, 1);
        edit.setString(2, "edit");
        show("keyed row count", edit.executeUpdate(), edit.executeUpdate());
    }

    /** Sends a batch with one key twice. Shows its counts, and the last digit of each generated key. */
    static void showBatch(String label, PreparedStatement statement, int value) throws SQLException {
        for (String key : List.of("1", "2", "1")) {
            statement.setInt(1, value);
            statement.setString(2, label + key);
            statement.addBatch();
        }
        String counts = Arrays.toString(statement.executeBatch());
        StringBuilder digits = new StringBuilder();
        for (ResultSet keys = statement.getGeneratedKeys(); keys.next(); ) {
            digits.append(keys.getLong("id") % 10);
        }
        show(label, counts, digits);
    }

    static void runKeyedBatches(Connection db) throws SQLException {
        db.setAutoCommit(false);
        showBatch("a batch of keyed updates", db.prepareStatement(EDIT, new String[] {"id"}), 0);
        showBatch("a batch of keyed inserts", db.prepareStatement(INSERT, Statement.RETURN_GENERATED_KEYS), 5);
        db.setAutoCommit(true);
    }

    static void runClaim(Connection db) throws SQLException {
        String query = "SELECT claimed, result FROM idempotency.claim('claims', 'c-1', ?::jsonb)";
        String request = "{\"cents\": 20}";
        showError("claim in autocommit", db, query, request);
        db.setAutoCommit(false);
        for (String label : List.of("claim rolled back", "claim", "claim again")) {
            ResultSet row = one(db, query, request);
            boolean claimed = row.getBoolean(1);
            String result = row.getString(2);
            if (claimed) {
                String cents = one(db, "UPDATE wallets SET cents = cents + 20 RETURNING cents").getString(1);
                result = one(db, "SELECT idempotency.complete('claims', 'c-1', ?::jsonb)", cents).getString(1);
            }
            if (label.equals("claim rolled back")) {
                db.rollback();
            } else {
                db.commit();
            }
            show(label, claimed, result);
        }
        db.setAutoCommit(true);
    }

    static void runLease(Connection db, Connection other) throws SQLException {
        ResultSet lease = one(db, LEASE, "l-1", "1 minute");
        long fence = lease.getLong("fence");
        show("lease", lease.getBoolean("claimed"), lease.getInt("attempt"));
        showError("lease while held", other, LEASE, "l-1", "1 minute");
        showError("complete with a wrong fence", other, COMPLETE, "l-1", null, fence - 1, null);
        one(other, COMPLETE, "l-1", "{\"id\": 9}", fence, new byte[] {0, -1});
        ResultSet replay = one(db, LEASE, "l-1", "1 minute");
        show("lease again", replay.getBoolean("claimed"), replay.getString("id"),
                HexFormat.of().formatHex(replay.getBytes("body")));
    }

    static void runTraps(Connection db) throws SQLException {
        db.setAutoCommit(false);
        long fence = one(db, LEASE, "l-2", "1 minute").getLong("fence");
        showError("lease never committed", db, COMPLETE, "l-2", null, fence, null);
        db.rollback();
        db.setAutoCommit(true);

        showError("a String as jsonb", db, "SELECT idempotency.once('messages', 'm-1', ?)", "{}");
        showError("a String as an interval", db, "SELECT idempotency.lease('leases', 'l-3', ?)", "1 minute");
        show("a Duration as an interval",
                one(db, "SELECT ?::interval::text", java.time.Duration.ofSeconds(90).toString()).getString(1));
        show("make_key", one(db, "SELECT idempotency.make_key(?, ?)", 7, "a").getString(1));
        show("half a pair", one(db, "SELECT ?::text", "\ud83d").getString(1),
                UTF_8.newEncoder().canEncode("\ud83d"), UTF_8.newEncoder().canEncode("\ud83d\ude00"));
    }

    public static void main(String[] arguments) throws SQLException {
        try (Connection first = connect(); Connection second = connect()) {
            String pid = "SELECT pg_backend_pid()";
            show("one backend", one(first, pid).getInt(1) == one(first, pid).getInt(1));
            runExecute(first);
            runKeyed("text", first);
            try (Connection binary = connect()) {
                // Binary needs a named statement, which PgBouncer keeps only for a transaction.
                binary.setAutoCommit(false);
                runKeyed("binary", binary);
                binary.commit();
            }
            runKeyedUpdate(first);
            runKeyedBatches(first);
            runClaim(first);
            runLease(first, second);
            runTraps(first);
        }
    }
}
