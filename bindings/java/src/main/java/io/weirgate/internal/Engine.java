package io.weirgate.internal;

import io.weirgate.Decision;
import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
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

    /**
     * What is known about an engine beside its options.
     *
     * @param customAttributes whether the application supplies attributes of its own
     * @param fromProperties whether errors spell options as properties do
     * @param policyText the policy, if it is not a file; else null
     * @param defaults the application's options, from which this engine takes its store and other settings; or null
     */
    public record Setup(boolean customAttributes, boolean fromProperties, String policyText, Map<String, ?> defaults) {
    }

    public Engine(Map<String, ?> options, Setup setup) {
        String defaults = setup.defaults() == null ? null : Values.json(setup.defaults());
        long address = Native.open(
                Values.json(options), setup.customAttributes(), setup.fromProperties(), setup.policyText(), defaults);
        handle = address;
        enabled = Native.enabled(address);
        needs = Native.needs(address);
        CLEANER.register(this, () -> Native.close(address));
    }

    public static void forgetMemory() {
        Native.forgetMemory();
    }

    public boolean enabled() {
        return enabled;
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
     */
    public HttpDecision admit(Function<Needs, RequestHead> reader, HttpDecision earlier) {
        Needs known = needs;
        RequestHead head = reader.apply(known);
        String[] headers = head.headers().toArray(String[]::new);
        String[] attributes = Values.flatten(head.user(), head.attributes());
        RawDecision raw = (RawDecision) call(engine -> Native.admit(engine, known.version(), head.method(),
                head.target(), head.peer(), headers, attributes, earlier == null ? null : earlier.encoded()));
        if (raw == null) {
            needs = (Needs) call(Native::needs);
            return admit(reader, earlier);
        }
        return new HttpDecision(this, raw, earlier);
    }

    /** Decides a request that is only attributes. Unless {@code charge} is true, nothing is counted. */
    public Decision check(Map<String, ?> attributes, boolean charge) {
        String[] flat = Values.flatten(null, attributes);
        return new EngineDecision(this, (RawDecision) call(engine -> Native.check(engine, flat, charge)), null);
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
