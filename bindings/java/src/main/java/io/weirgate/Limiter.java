package io.weirgate;

import io.weirgate.internal.Engine;
import java.nio.file.Path;
import java.util.Map;

/**
 * A limiter for any code. Make one and keep it: all threads can share it, and it needs no closing.
 *
 * <pre>{@code
 * Limiter limiter = Limiter.of("100/minute");
 * if (limiter.check("ann").allowed()) { ... }
 * }</pre>
 */
public final class Limiter {
    private final Engine engine;

    private Limiter(Map<String, ?> options) {
        engine = new Engine(options, new Engine.Setup(true, false, null, null));
    }

    /** A limiter with one rate, such as {@code 100/minute}. */
    public static Limiter of(String limit) {
        return of(Map.of("limit", limit));
    }

    /** A limiter for a policy file, which is reloaded when it changes. */
    public static Limiter of(Path policy) {
        return of(Map.of("policy", policy));
    }

    /**
     * A limiter with any keys of a rule or a policy, such as {@code Map.of("limit", "5/15m", "store", "memory")}.
     *
     * @throws IllegalArgumentException naming the option at fault
     * @throws WeirgateException if the store cannot be opened
     */
    public static Limiter of(Map<String, ?> options) {
        return new Limiter(options);
    }

    /** Empties every memory store in this process, for use between an application's tests. */
    public static void forgetMemory() {
        Engine.forgetMemory();
    }

    /** Decides and charges one request by this user. */
    public Decision check(String user) {
        return check(Map.of("user", user));
    }

    /** Decides and charges a request with these attributes. A null value is absent. */
    public Decision check(Map<String, ?> attributes) {
        return engine.check(attributes, true);
    }

    /** Answers as {@link #check(String)} would, and charges nothing. */
    public Decision peek(String user) {
        return peek(Map.of("user", user));
    }

    /** Answers as {@link #check(Map)} would, and charges nothing. */
    public Decision peek(Map<String, ?> attributes) {
        return engine.check(attributes, false);
    }

    /** Frees a ticket's slots and reports its true costs, and says whether it was open. */
    public boolean settle(String ticket, Map<String, ?> settlement) {
        return engine.settle(ticket, settlement);
    }

    /** Keeps a ticket's slots from expiring, and says whether it was open. */
    public boolean renew(String ticket) {
        return engine.renew(ticket);
    }

    /** This process's metrics, in Prometheus's text format. */
    public String metrics() {
        return engine.metrics();
    }
}
