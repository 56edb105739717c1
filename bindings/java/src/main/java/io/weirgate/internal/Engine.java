package io.weirgate.internal;

import io.weirgate.Decision;
import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.time.Duration;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;
import java.util.function.LongFunction;

/** A native limiter. It is freed when this is collected, so no call can find it closed. */
public final class Engine {
    static final Cleaner CLEANER = Cleaner.create();

    private final boolean enabled;
    private final long handle;
    private volatile Needs needs;

    public Engine(Map<String, ?> options, Setup setup) {
        long address = Native.open(Values.json(options), setup, Program.isTestRun());
        handle = address;
        enabled = Native.enabled(address);
        needs = Native.needs(address);
        CLEANER.register(this, () -> Native.close(address));
    }

    public static void forgetMemory() {
        Native.forgetMemory();
    }

    public static void advanceClock(Duration duration) {
        if (duration.isNegative()) {
            throw new IllegalArgumentException("the clock cannot go back: " + duration);
        }
        Native.advanceClock(duration.toMillis());
    }

    public boolean enabled() {
        return enabled;
    }

    public Needs needs() {
        return needs;
    }

    /** To be called when a server starts. Throws if a long quota has nowhere to last. */
    public void start() {
        Native.start(handle);
        Reference.reachabilityFence(this);
    }

    /** To be called when its application stops, so that the next one in this JVM finds the same counts. */
    public void retire() {
        Native.retire(handle);
        Reference.reachabilityFence(this);
    }

    /** Throws unless the engine ignores the server's {@code setting}, which trusts every address. */
    public void refuseOpenProxy(String setting) {
        Native.refuseOpenProxy(handle, setting);
        Reference.reachabilityFence(this);
    }

    /**
     * Decides an HTTP request. It is read again if the policy has been reloaded and reads other things.
     *
     * @param earlier the last engine's decision, or null if the request has met none
     * @param provisional whether the decision's {@link Hold} can cancel every charge
     */
    public HttpDecision admit(Function<Needs, RequestHead> reader, HttpDecision earlier, boolean provisional) {
        Needs known = needs;
        RequestHead head = reader.apply(known);
        byte[] before = earlier == null ? null : earlier.encoded();
        int headerTexts = head.headers().size();
        Object raw = call(it -> Native.admit(it, known.version(), head.texts(), headerTexts, before, provisional));
        if (raw == null) {
            needs = (Needs) call(Native::needs);
            return admit(reader, earlier, provisional);
        }
        return new HttpDecision(this, new RawDecision((byte[]) raw), earlier);
    }

    /** Decides a request that is only attributes. Unless {@code charge} is true, nothing is counted. */
    public Decision check(Map<String, ?> attributes, boolean charge) {
        return check(Values.addAttributes(new Texts(), attributes), charge);
    }

    /** The same for a request that is only the value of its key. */
    public Decision check(String key, boolean charge) {
        return check(new Texts().add(Values.attribute("key", Objects.requireNonNull(key, "key"))), charge);
    }

    private Decision check(Texts texts, boolean charge) {
        Object raw = call(engine -> Native.check(engine, texts.toArray(), charge));
        return new EngineDecision(this, new RawDecision((byte[]) raw), null);
    }

    Refusal refusal(byte[] encoded, String accept, String origin) {
        return (Refusal) call(engine -> Native.refusal(engine, encoded, accept, origin));
    }

    public boolean settle(String ticket, Map<String, ?> settlement) {
        return (Boolean) call(engine -> Native.settle(engine, Objects.requireNonNull(ticket), Values.json(settlement)));
    }

    public boolean renew(String ticket) {
        return (Boolean) call(engine -> Native.renew(engine, Objects.requireNonNull(ticket)));
    }

    public String metrics() {
        return (String) call(Native::metrics);
    }

    /** Waits for a native method's result, and keeps the engine from being freed meanwhile. */
    private Object call(LongFunction<Object> method) {
        try {
            return Native.await(method.apply(handle));
        } finally {
            Reference.reachabilityFence(this);
        }
    }
}
