package io.weirgate.internal;

import io.weirgate.Decision;
import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.util.Map;
import java.util.function.Function;

/** A limiter in the engine. It is freed when this is collected, so no call can find it closed. */
public final class Gate {
    static final Cleaner CLEANER = Cleaner.create();

    private final boolean enabled;
    private final long handle;
    private volatile Needs needs;

    /**
     * What is known about a gate beside its options.
     *
     * @param customAttributes whether the application supplies attributes of its own
     * @param fromProperties whether errors spell options as properties do
     * @param policyText the policy, if it is not a file; else null
     * @param defaults the application's options, from which this gate takes its store and other settings; or null
     */
    public record Setup(boolean customAttributes, boolean fromProperties, String policyText, Map<String, ?> defaults) {
    }

    public Gate(Map<String, ?> options, Setup setup) {
        Message question = new Message(Native.OPEN, Native.SHORT).text(Values.json(options));
        question.flag(setup.customAttributes()).flag(setup.fromProperties()).optionalText(setup.policyText());
        question.optionalText(setup.defaults() == null ? null : Values.json(setup.defaults()));
        Message answer = Native.ask(question);
        enabled = answer.flag();
        long address = answer.number();
        handle = address;
        CLEANER.register(this, () -> Native.ask(new Message(Native.CLOSE, Native.SHORT).number(address)));
        needs = readNeeds();
    }

    public static void forgetMemory() {
        Native.ask(new Message(Native.FORGET_MEMORY, Native.SHORT));
    }

    public boolean enabled() {
        return enabled;
    }

    /** Throws unless the gate ignores the server's {@code setting}, which trusts every address. */
    public void refuseOpenProxy(String setting) {
        ask(question(Native.REFUSE_OPEN_PROXY).text(setting));
    }

    /** Decides an HTTP request. It is read again if the policy has been reloaded and reads other things. */
    public Outcome admit(Function<Needs, Incoming> reader) {
        Needs known = needs;
        Incoming request = reader.apply(known);
        Message question = new Message(Native.ADMIT, Native.WITH_HEADERS).number(handle).number(known.version());
        question.text(request.method()).text(request.target()).text(request.peer()).headers(request.headers());
        Message answer = ask(question.attribute("user", request.user()).attributes(request.attributes()));
        if (answer == null) {
            needs = readNeeds();
            return admit(reader);
        }
        boolean countsBytes = answer.flag();
        long held = answer.number();
        Hold hold = held == 0 ? null : new Hold(held, countsBytes);
        return new Outcome(hold, answer.headers(), answer.text(), new EngineDecision(this, answer));
    }

    public Decision check(Map<String, ?> attributes) {
        return new EngineDecision(this, ask(question(Native.CHECK).attributes(attributes)));
    }

    public Decision peek(Map<String, ?> attributes) {
        return new EngineDecision(this, ask(question(Native.PEEK).attributes(attributes)));
    }

    public boolean settle(String ticket, Map<String, ?> settlement) {
        return ask(question(Native.SETTLE).text(ticket).text(Values.json(settlement))).flag();
    }

    public boolean renew(String ticket) {
        return ask(question(Native.RENEW).text(ticket)).flag();
    }

    public String metrics() {
        return ask(question(Native.METRICS)).text();
    }

    private Needs readNeeds() {
        Message answer = ask(question(Native.NEEDS));
        return new Needs(answer.number(), answer.texts(), answer.flag(), answer.flag(), answer.flag(), answer.flag());
    }

    private Message question(int operation) {
        return new Message(operation, Native.SHORT).number(handle);
    }

    private Message ask(Message question) {
        try {
            return Native.ask(question);
        } finally {
            Reference.reachabilityFence(this);
        }
    }
}
